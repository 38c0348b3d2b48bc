case "$AI_AGENT_TOOL_NAME $AI_AGENT_TOOL_PARAMS" in
shell*shear*) echo "not before June" >&2; exit 1 ;;
esac
