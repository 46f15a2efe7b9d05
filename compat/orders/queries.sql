-- name: AddOrder :execlastid
INSERT INTO orders (customer_id, item) VALUES (?, ?);

-- name: GetOrder :one
SELECT * FROM orders WHERE id = ?;

-- name: SetNote :execrows
UPDATE orders SET note = ? WHERE id = ?;

-- name: FindItems :many
SELECT item FROM orders WHERE customer_id = ? AND item IN (sqlc.slice(items)) ORDER BY id;
