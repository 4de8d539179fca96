tool_var: other
