# A runner's `pod_template`. Braid merges it into its own pod as `kubectl patch` would, so write only what you add.
metadata:
  labels:
    # For a NetworkPolicy to select. Braid does not limit a pod's network.
    app.kubernetes.io/name: braid-worker
spec:
  containers:
    - name: worker
      resources:
        requests:
          cpu: 500m
          memory: 1Gi
        limits:
          memory: 4Gi
