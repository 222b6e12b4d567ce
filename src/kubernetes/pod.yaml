hostNetwork: {host_network}
dnsPolicy: {dns_policy}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile: {{type: RuntimeDefault}}
volumes:
  - name: scenario
    projected:
      sources: [{{configMap: {{name: {name}}}}}, {{secret: {{name: {name}-files}}}}]
  - name: results
    {results}
containers:
  - name: {container}
    image: {image}
    imagePullPolicy: IfNotPresent
    args: [{args}]
    envFrom: [{secrets}]
    resources:
      requests: {{cpu: "{cpu}", memory: 256Mi}}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {{drop: [ALL]}}
    volumeMounts:
      - {{name: scenario, mountPath: /scenario, readOnly: true}}
      - {{name: results, mountPath: /results}}
