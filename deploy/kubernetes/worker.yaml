apiVersion: apps/v1
kind: Deployment
metadata:
  name: smythe-worker
spec:
  # No `replicas`: scaling.yaml sets them.
  selector:
    matchLabels: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: worker}
    spec:
      terminationGracePeriodSeconds: 630 # longer than --drain
      serviceAccountName: smythe
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: smythe-temporal
          args: [worker, --drain=600, --health=0.0.0.0:8400]
          ports: [{name: http, containerPort: 8400}]
          env: [{name: OTEL_SERVICE_NAME, value: smythe-worker}]
          envFrom:
            - configMapRef: {name: smythe}
            - secretRef: {name: smythe}
            - secretRef: {name: smythe-providers}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /home/smythe}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: smythe-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: worker}
