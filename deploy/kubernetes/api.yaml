apiVersion: v1
kind: ServiceAccount
metadata:
  name: smythe # give it the bucket through your cloud's workload identity
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: smythe-api
spec:
  selector: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: api}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: smythe-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: api}
    spec:
      terminationGracePeriodSeconds: 60
      serviceAccountName: smythe
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          image: smythe-temporal
          args: [serve, --no-worker, --host=0.0.0.0]
          ports: [{name: http, containerPort: 8400}]
          env: [{name: OTEL_SERVICE_NAME, value: smythe-api}]
          envFrom:
            - configMapRef: {name: smythe}
            - secretRef: {name: smythe}
          lifecycle:
            preStop: # until the Service has stopped sending it requests
              exec: {command: [sleep, "5"]}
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
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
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
  name: smythe-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: smythe, app.kubernetes.io/component: api}
