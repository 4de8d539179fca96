{base_default: base, shared_default: base, level: none}
