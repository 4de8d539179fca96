first: default
second: default
third: default
