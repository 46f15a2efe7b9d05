CREATE TABLE orders (
  id          BIGINT      NOT NULL AUTO_INCREMENT PRIMARY KEY,
  customer_id BIGINT      NOT NULL,
  item        VARCHAR(64) NOT NULL,
  note        VARCHAR(64),
  placed_at   DATETIME    NOT NULL DEFAULT CURRENT_TIMESTAMP,
  UNIQUE KEY (customer_id, item)
);
