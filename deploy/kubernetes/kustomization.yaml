# Temporal, PostgreSQL, a bucket and KEDA are yours to bring. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: smythe
resources: [api.yaml, worker.yaml, scaling.yaml]

images:
  - name: smythe-temporal
    newName: registry.example.com/smythe-temporal
    newTag: 0.2.0

configMapGenerator:
  - name: smythe
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal.svc:7233
      - TEMPORAL_NAMESPACE=default
      - SMYTHE_STORE=s3://example-bucket/smythe
      - SMYTHE_PUBLIC_URL=https://smythe.example.com
      - SMYTHE_WORKER_SLOTS=100
      # - OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.observability.svc:4318

# The scaler watches the cluster and namespace that the workers poll.
replacements:
  - source: {kind: ConfigMap, name: smythe, fieldPath: data.TEMPORAL_ADDRESS}
    targets: [{select: {kind: ScaledObject}, fieldPaths: [spec.triggers.0.metadata.endpoint]}]
  - source: {kind: ConfigMap, name: smythe, fieldPath: data.TEMPORAL_NAMESPACE}
    targets: [{select: {kind: ScaledObject}, fieldPaths: [spec.triggers.0.metadata.namespace]}]
