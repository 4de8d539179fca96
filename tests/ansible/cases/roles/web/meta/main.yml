dependencies: [base, {role: base, level: web}]
galaxy_info: {author: nobody}
