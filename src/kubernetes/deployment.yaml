spec:
  replicas: 1
  selector:
    matchLabels: {{lagswarm-server: {name}}}
  template:
    metadata:
      labels: {{lagswarm-server: {name}}}
    spec:
{pod}
          readinessProbe:
            httpGet: {{{probe_host}path: /health, port: {port}}}
            periodSeconds: 2
