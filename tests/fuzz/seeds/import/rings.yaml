- topology: pods
  torus3d:
    toruses:
      - {name: a, nodes: "n[1-4]", dims: {x: 2, y: 2, z: 1}}
      - {name: b, regions: [{nodes: "n[5-6]"}]}
- topology: rings
  ring:
    rings:
      - {ring: r, nodes: "n[3,1,2]"}
