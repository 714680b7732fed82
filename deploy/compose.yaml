# A trial cluster on one machine, with one broker account for everything. See docs/operations.md.
name: rmbus

x-rmbus: &rmbus
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    RMBUS_BROKER: amqp://rmbus:${RMBUS_PASSWORD:?choose a password of letters and digits}@rabbitmq/
  depends_on: [rabbitmq]
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-head: &head
  <<: *rmbus
  command: [head, --http, "0.0.0.0:9780", --state-dir, /var/lib/rmbus]
  read_only: true
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9780/readyz', timeout=3)"]
    interval: 10s
    start_period: 60s

x-agent: &agent
  <<: *rmbus
  command: [agent, --single-user, --capacity, "cpu=2,memory=2GB", --state-dir, /var/lib/rmbus]

services:
  rabbitmq:
    image: rabbitmq:4.2.5
    hostname: rabbitmq # Its data is kept under this name.
    environment:
      RABBITMQ_DEFAULT_USER: rmbus
      RABBITMQ_DEFAULT_PASS: ${RMBUS_PASSWORD}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    restart: unless-stopped

  head1: {<<: *head, hostname: head1, ports: ["127.0.0.1:9780:9780"], volumes: ["head1:/var/lib/rmbus"]}
  head2: {<<: *head, hostname: head2, ports: ["127.0.0.1:9781:9780"], volumes: ["head2:/var/lib/rmbus"]}
  node1: {<<: *agent, hostname: node1, volumes: ["node1:/var/lib/rmbus"]}
  node2: {<<: *agent, hostname: node2, volumes: ["node2:/var/lib/rmbus"]}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${RMBUS_PASSWORD}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/rmbus.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/rmbus.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/rmbus.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes: {rabbitmq: {}, head1: {}, head2: {}, node1: {}, node2: {}, prometheus: {}, grafana: {}}
