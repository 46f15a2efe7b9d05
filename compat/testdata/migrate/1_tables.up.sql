CREATE TABLE customers (id BIGINT PRIMARY KEY);
CREATE TABLE orders (customer_id BIGINT, item VARCHAR(64), FOREIGN KEY (customer_id) REFERENCES customers (id));
INSERT INTO customers VALUES (1);
INSERT INTO orders SELECT 1, who FROM t WHERE id = 1;
