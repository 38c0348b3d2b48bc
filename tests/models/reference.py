"""What a request must hold, worked out from the whole conversation in the simplest way.

The clients build the same incrementally. Nothing here is kept from one request to the next.
"""

import json
from itertools import groupby

from callboard_actors.agents.context_window import PRUNED, SPARED, STEP, tokens
from callboard_actors.models.history import NO_RESULT, THINKING_RESET, limit_images
from callboard_actors.protocol.chat import AssistantMessage, ToolMessage


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def repair(messages):
    repaired = []
    for at, message in enumerate(messages):
        if not isinstance(message, ToolMessage):
            repaired.append(message)
        repaired += (_result_of(call, messages[at + 1 :]) for call in _calls(message))
    return repaired


def _calls(message):
    return getattr(message, "calls", ())


def _result_of(call, later):
    for message in later:
        if any(other.id == call.id for other in _calls(message)):
            break
        if isinstance(message, ToolMessage) and message.call_id == call.id:
            return message
    return ToolMessage(call_id=call.id, text=NO_RESULT, is_error=True)


def prune(messages):
    results = [at for at, message in enumerate(messages) if isinstance(message, ToolMessage)]
    prunable = (sum(tokens(messages[at]) for at in results) - SPARED) // STEP * STEP
    pruned = list(messages)
    for at in results:
        prunable -= tokens(result := messages[at])
        is_read = any(isinstance(later, AssistantMessage) for later in messages[at:])
        if prunable >= 0 and is_read and (result.images or len(result.text) > len(PRUNED)):
            pruned[at] = result.model_copy(update={"text": PRUNED, "images": ()})
    return pruned


def size(messages, overhead):
    def estimate(messages):
        return sum(map(tokens, prune(messages)))

    for at, message in reversed(list(enumerate(messages))):
        if isinstance(message, AssistantMessage) and message.usage.input_tokens:
            return max(0, message.usage.input_tokens + estimate(messages) - estimate(messages[:at]))
    return overhead + estimate(messages)


def chat_completions(system, messages, origin, most_images):
    written = [{"role": "system", "content": system}] if system else []
    for _, run in groupby(limit_images(repair(messages), most_images), type):
        pictures = []
        for message in run:
            written.append(_chat_message(message, origin))
            if images := getattr(message, "images", ()):
                pictures.append(_text(f"From the call {message.call_id}:"))
                urls = (f"data:{image.media_type};base64,{image.base64()}" for image in images)
                pictures += ({"type": "image_url", "image_url": {"url": url}} for url in urls)
        if pictures:
            written.append({"role": "user", "content": pictures})
    return written


def _chat_message(message, origin):
    if isinstance(message, ToolMessage):
        prefix = "Error: " if message.is_error and not message.text.startswith("Error") else ""
        return {"role": "tool", "tool_call_id": message.call_id, "content": prefix + message.text}
    if not isinstance(message, AssistantMessage):
        return {"role": "user", "content": message.text}
    extra = message.extra if message.origin == origin else {}
    written = extra | {"role": "assistant", "content": message.text}
    calls = [
        {
            "id": c.id,
            "type": "function",
            "function": {"name": c.name, "arguments": compact(c.arguments)},
        }
        for c in message.calls
    ]
    return written | {"content": message.text or None, "tool_calls": calls} if calls else written


def messages_api(messages, origin, most_images):
    messages, blocks = limit_images(repair(messages), most_images), []
    for at, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            is_reset = any(THINKING_RESET in getattr(m, "extra", ()) for m in messages[at + 1 :])
            whole = message.origin == origin and not is_reset
            blocks += (("assistant", block) for block in _reply_blocks(message, whole))
        else:
            blocks.append(("user", _user_block(message)))
    written = [
        {"role": role, "content": [block for _, block in run]}
        for role, run in groupby(blocks, lambda pair: pair[0])
    ]
    for message in [message for message in written if message["role"] == "user"][-2:]:
        message["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return written


def plain_blocks(text, calls):
    uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls]
    return [_text(text), *uses] if text.strip() else uses


def _reply_blocks(message, whole):
    plain = plain_blocks(message.text, message.calls)
    kept = message.extra.get("content", []) if whole else []
    is_unchanged = "".join(block.get("text", "") for block in kept) == message.text
    return kept if plain and kept and is_unchanged else plain


def _user_block(message):
    if not isinstance(message, ToolMessage):
        return _text(message.text if message.text.strip() else "(empty)")
    content = [_text(message.text if message.text.strip() else "(no output)")]
    for image in message.images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64()}
        content.append({"type": "image", "source": source})
    block = {"type": "tool_result", "tool_use_id": message.call_id, "content": content}
    return block | {"is_error": True} if message.is_error else block


def _text(text):
    return {"type": "text", "text": text}
