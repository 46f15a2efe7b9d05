dsn: orders:${DB_PASSWORD}@/?parseTime=true
max_conns: 8
acquire_timeout: 2s
query_timeout: 5s

shards: orders_{0..3} # customer N lives in orders_(N mod 4)

hosts:
  - name: db1
    addr: ${DB_ADDR}
    schemas: orders_{0..3}
    # replicas: [127.0.0.1:3307]
