# Needs KEDA 2.17 or later. The backlog is the steps for which no worker has a free slot.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: smythe-worker
spec:
  scaleTargetRef: {name: smythe-worker}
  minReplicaCount: 2
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          policies: [{type: Pods, value: 4, periodSeconds: 60}]
        scaleDown:
          # Workers that just keep up show no backlog either, so let them go one at a time.
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: temporal
      metricType: Value
      metadata:
        endpoint: set-by-kustomization
        namespace: set-by-kustomization
        taskQueue: smythe
        queueTypes: workflow,activity
        targetQueueSize: "20"
