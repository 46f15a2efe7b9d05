version: "2"
sql:
  - engine: mysql
    schema: schema.sql
    queries: queries.sql
    gen:
      go:
        package: orders
        out: .
        emit_prepared_queries: true
