{ansible_become: true, ansible_become_user: nobody}
