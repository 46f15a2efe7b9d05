SET foreign_key_checks = 0;
INSERT INTO orders VALUES (2, DATABASE());
SET foreign_key_checks = 1;
