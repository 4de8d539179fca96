argument_specs: {main: {options: {size: {type: int, required: true}, kind: {choices: [a, b]}}}}
