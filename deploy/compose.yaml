# A whole fleet on one machine. Run ./make-env.sh once, then: docker compose up --build
# Ports are published on loopback only: Temporal, its web UI and Jaeger ask for no sign-in.
name: smythe

x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  SMYTHE_DATABASE: postgresql://smythe:${POSTGRES_PASSWORD:?run make-env.sh}@postgres/smythe
  SMYTHE_STORE: s3://smythe
  SMYTHE_ENCRYPTION_KEY: ${SMYTHE_ENCRYPTION_KEY:?run make-env.sh}
  SMYTHE_PUBLIC_URL: http://127.0.0.1:8400
  SMYTHE_MODEL: ${SMYTHE_MODEL:-}
  AWS_ENDPOINT_URL_S3: http://s3:8333
  AWS_ACCESS_KEY_ID: smythe
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?run make-env.sh}
  AWS_DEFAULT_REGION: us-east-1
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces # Jaeger takes no metrics

x-smythe: &smythe
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    bucket: {condition: service_completed_successfully}
    temporal-namespace: {condition: service_completed_successfully}
    jaeger: {condition: service_started}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.urlopen("http://127.0.0.1:8400/healthz")
    interval: 10s
    start_period: 60s

services:
  api:
    <<: *smythe
    command: [serve, --no-worker, --host=0.0.0.0, --codec-origin=http://127.0.0.1:8233]
    environment:
      <<: *settings
      OTEL_SERVICE_NAME: smythe-api
    ports: ["127.0.0.1:8400:8400"]

  worker:
    <<: *smythe
    command: [worker, --drain=600, --health=127.0.0.1:8400]
    stop_grace_period: 630s
    deploy: {replicas: 2}
    environment:
      <<: *settings
      OTEL_SERVICE_NAME: smythe-worker
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: smythe
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    configs: [{source: databases, target: /docker-entrypoint-initdb.d/databases.sql}]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which is closed while the first start is still making the databases.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=smythe]
      interval: 2s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -s3
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1 # only the S3 gateway is on the network
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.volumePreallocate=false
      - -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: smythe
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET}
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8333"]
      interval: 2s
      retries: 60

  bucket:
    build: {context: .., dockerfile: deploy/Dockerfile}
    depends_on:
      s3: {condition: service_healthy}
    environment: *settings
    entrypoint:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "smythe" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="smythe")

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD}
    entrypoint:
      - sh
      - -euc
      - |
        for schema in temporal visibility; do
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u smythe --db $$schema"
          $$tool setup-schema -v 0.0
          $$tool update-schema -d /etc/temporal/schema/postgresql/v12/$$schema/versioned
        done

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      DB_PORT: 5432
      DBNAME: temporal
      VISIBILITY_DBNAME: visibility
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: smythe
      POSTGRES_PWD: ${POSTGRES_PASSWORD}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/tuning.yaml
    configs: [{source: tuning, target: /etc/temporal/tuning.yaml}]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, localhost, "7233"]
      interval: 2s
      retries: 90

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint:
      - sh
      - -euc
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace default && exit
          temporal operator namespace create --namespace default --retention 2160h || sleep 2
        done
        exit 1

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CODEC_ENDPOINT: http://127.0.0.1:8400/codec
      TEMPORAL_CODEC_INCLUDE_CREDENTIALS: "true"
    ports: ["127.0.0.1:8233:8080"]

  jaeger:
    image: jaegertracing/jaeger:2.15.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

configs:
  databases:
    content: |
      CREATE DATABASE temporal;
      CREATE DATABASE visibility;
  tuning:
    content: |
      system.enableActivityEagerExecution: [{value: true}]

volumes:
  postgres:
  s3:
