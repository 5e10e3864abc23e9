CREATE TABLE {{ params.table }} (body VARCHAR(200));
INSERT INTO {{ params.table }} VALUES (:body);
SELECT body FROM {{ params.table }};
