tool_var: tool
