-- A history that release 0.1.0 wrote to PostgreSQL, from pg_dump --inserts.
CREATE TABLE public.crossfix_events (
    id bigint NOT NULL,
    type text NOT NULL,
    tag text NOT NULL,
    zone text,
    zones text NOT NULL,
    time_s double precision NOT NULL,
    x_m double precision NOT NULL,
    y_m double precision NOT NULL
);
CREATE TABLE public.crossfix_meta (
    schema_version integer NOT NULL,
    last_event_id bigint NOT NULL
);
CREATE TABLE public.crossfix_positions (
    tag text NOT NULL,
    sequence bigint NOT NULL,
    time_s double precision NOT NULL,
    x_m double precision NOT NULL,
    y_m double precision NOT NULL,
    z_m double precision NOT NULL,
    radius95_m double precision NOT NULL,
    anchors integer NOT NULL,
    zones text NOT NULL
);
CREATE TABLE public.crossfix_present (
    tag text NOT NULL
);
INSERT INTO public.crossfix_events VALUES (1798800000000001, 'enter', 'cart', 'west', '
west
Bühne
', 1798800000.05, 2.5061, 1.0048);
INSERT INTO public.crossfix_events VALUES (1798800000000002, 'enter', 'cart', 'Bühne', '
west
Bühne
', 1798800000.05, 2.5061, 1.0048);
INSERT INTO public.crossfix_events VALUES (1798800000000003, 'enter', 'O''Neil/7', 'west', '
west
', 1798800000.05, 0.9995, 3.988);
INSERT INTO public.crossfix_events VALUES (1798800000000004, 'exit', 'cart', 'west', '
Bühne
', 1798800002, 4.5103, 0.9982);
INSERT INTO public.crossfix_events VALUES (1798800000000005, 'lost', 'O''Neil/7', NULL, '
west
', 1798800031, 0.9995, 3.988);
INSERT INTO public.crossfix_meta VALUES (1, 1798800000000005);
INSERT INTO public.crossfix_positions VALUES ('cart', 0, 1798800000.05, 2.5061, 1.0048, 1.2, 0.3409, 4, '
west
Bühne
');
INSERT INTO public.crossfix_positions VALUES ('O''Neil/7', 0, 1798800000.05, 0.9995, 3.988, 1.2, 0.3042, 4, '
west
');
INSERT INTO public.crossfix_positions VALUES ('cart', 5, 1798800001.25, 3.7353, 0.9951, 1.2, 0.3704, 4, '
west
Bühne
');
INSERT INTO public.crossfix_positions VALUES ('O''Neil/7', 2, 1798800000.55, 0.9995, 3.988, 1.2, 0.2763, 4, '
west
');
INSERT INTO public.crossfix_positions VALUES ('cart', 8, 1798800002, 4.5103, 0.9982, 1.2, 0.3681, 4, '
Bühne
');
INSERT INTO public.crossfix_positions VALUES ('cart', 12, 1798800003, 5.4986, 0.9997, 1.2, 0.3403, 4, '
Bühne
');
INSERT INTO public.crossfix_positions VALUES ('cart', 13, 1798800003.25, 5.7466, 1.0004, 1.2, 0.3223, 4, '
Bühne
');
INSERT INTO public.crossfix_present VALUES ('cart');
ALTER TABLE ONLY public.crossfix_events
    ADD CONSTRAINT crossfix_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.crossfix_meta
    ADD CONSTRAINT crossfix_meta_pkey PRIMARY KEY (schema_version);
ALTER TABLE ONLY public.crossfix_positions
    ADD CONSTRAINT crossfix_positions_pkey PRIMARY KEY (tag, time_s, sequence);
ALTER TABLE ONLY public.crossfix_present
    ADD CONSTRAINT crossfix_present_pkey PRIMARY KEY (tag);
CREATE INDEX crossfix_events_by_time ON public.crossfix_events USING btree (time_s);
CREATE UNIQUE INDEX crossfix_events_once ON public.crossfix_events USING btree (tag, time_s, type, COALESCE(zone, ''::text));
CREATE INDEX crossfix_positions_by_time ON public.crossfix_positions USING btree (time_s);
