spec:
  selector: {{lagswarm-server: {name}}}
  ports: [{{name: game, port: {port}}}]
