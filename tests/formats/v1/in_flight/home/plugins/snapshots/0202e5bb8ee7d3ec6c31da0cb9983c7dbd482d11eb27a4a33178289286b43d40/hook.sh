echo PreToolUse >> "$EFFECTS"
