-- +goose Up
CREATE TABLE customers (id BIGINT PRIMARY KEY);
-- +goose StatementBegin
CREATE TABLE orders (customer_id BIGINT, item VARCHAR(64), FOREIGN KEY (customer_id) REFERENCES customers (id));
INSERT INTO customers VALUES (1);
-- +goose StatementEnd
INSERT INTO orders SELECT 1, who FROM t WHERE id = 1;

-- +goose Down
DROP TABLE orders;
DROP TABLE customers;
