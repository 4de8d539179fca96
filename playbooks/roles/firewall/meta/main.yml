dependencies: [peers]
