name: grid
