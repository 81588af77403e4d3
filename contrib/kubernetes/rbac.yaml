# All the rights that Braid needs, in a namespace of its own: kubectl apply --filename rbac.yaml
# Braid itself can run anywhere. Give its kubectl this service account's token, or bind the role to your own user.
apiVersion: v1
kind: Namespace
metadata:
  name: braid
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: braid
  namespace: braid
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: braid
  namespace: braid
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: braid
  namespace: braid
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: braid
subjects:
  - kind: ServiceAccount
    name: braid
    namespace: braid
