CREATE TABLE orders (id bigint PRIMARY KEY, cents bigint, state text DEFAULT 'paying');

CREATE FUNCTION mark_order() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE orders SET state = CASE
        WHEN NEW.outcome = 'not_applied' THEN 'declined'
        WHEN NEW.outcome = 'applied' AND NEW.body::jsonb ->> 'status' = 'succeeded' THEN 'paid'
        ELSE 'on hold' END
    WHERE id = split_part(NEW.name, '/', 2)::bigint AND state <> 'paid';
    RETURN NULL;
END $$;

CREATE TRIGGER mark_order AFTER INSERT ON onceward_outcomes
FOR EACH ROW WHEN (NEW.name LIKE 'charge/%') EXECUTE FUNCTION mark_order();
