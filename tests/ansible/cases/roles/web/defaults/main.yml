{web_default: web, shared_default: web}
