tool_default: tool
