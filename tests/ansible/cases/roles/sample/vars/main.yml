third: role
