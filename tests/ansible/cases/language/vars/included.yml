{p_included: included, p_fact: included}
