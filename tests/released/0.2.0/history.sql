-- A history that release 0.2.0 wrote to PostgreSQL, from pg_dump --inserts.
CREATE TABLE public.crossfix_alerts (
    id bigint NOT NULL,
    waiting boolean NOT NULL,
    type text NOT NULL,
    rule text NOT NULL,
    message text NOT NULL,
    tag text,
    name text,
    zone text,
    anchor text,
    cause text,
    floor text,
    since_s double precision NOT NULL,
    time_s double precision NOT NULL,
    x_m double precision,
    y_m double precision,
    acknowledged_s double precision,
    cleared_s double precision,
    ended_s double precision
);
CREATE TABLE public.crossfix_assets (
    tag text NOT NULL,
    name text,
    kind text,
    labels json NOT NULL
);
CREATE TABLE public.crossfix_erased (
    tag_digest text NOT NULL,
    time_s double precision NOT NULL
);
CREATE TABLE public.crossfix_events (
    id bigint NOT NULL,
    type text NOT NULL,
    tag text NOT NULL,
    zone text,
    zones text NOT NULL,
    time_s double precision NOT NULL,
    x_m double precision NOT NULL,
    y_m double precision NOT NULL,
    floor text DEFAULT ''::text NOT NULL,
    inside boolean DEFAULT true NOT NULL
);
CREATE TABLE public.crossfix_meta (
    schema_version integer NOT NULL,
    last_event_id bigint NOT NULL,
    site text,
    erasures bigint DEFAULT '0'::bigint NOT NULL,
    assets_stamp bigint DEFAULT '0'::bigint NOT NULL
);
CREATE TABLE public.crossfix_places (
    kind text NOT NULL,
    name text NOT NULL,
    slot bigint NOT NULL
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
    zones text NOT NULL,
    floor text DEFAULT ''::text NOT NULL,
    inside boolean DEFAULT true NOT NULL
);
CREATE TABLE public.crossfix_present (
    tag text NOT NULL
);
CREATE TABLE public.crossfix_visits (
    tag text NOT NULL,
    zone text NOT NULL,
    start_s double precision NOT NULL,
    end_s double precision NOT NULL,
    floor text NOT NULL
);
CREATE TABLE public.crossfix_writers (
    id text NOT NULL,
    host text NOT NULL,
    pid bigint NOT NULL,
    partitions json NOT NULL,
    partition_count integer NOT NULL,
    beats bigint NOT NULL
);
INSERT INTO public.crossfix_alerts VALUES (1798800005000003, false, 'enters', 'In east', 'Pumpe Süd 7 entered east', 'pump', 'Pumpe Süd 7', 'east', NULL, NULL, '', 1798800005, 1798800005, 4.93, 3.0006, NULL, NULL, NULL);
INSERT INTO public.crossfix_alerts VALUES (1798800005000004, true, 'stays', 'Long', 'Pumpe Süd 7 has been in east for 1 h', 'pump', 'Pumpe Süd 7', 'east', NULL, NULL, '', 1798800005, 1798800005, 4.93, 3.0006, NULL, NULL, NULL);
INSERT INTO public.crossfix_alerts VALUES (1798800000000001, false, 'enters', 'In east', 'cart entered east', 'cart', NULL, 'east', NULL, NULL, '', 1798800000, 1798800000, 5.9937, 1.9946, NULL, 1798800014, 1798800014);
INSERT INTO public.crossfix_alerts VALUES (1798800005000001, false, 'leaves', 'Pump left', 'Pumpe Süd 7 left west', 'pump', 'Pumpe Süd 7', 'west', NULL, NULL, '', 1798800005, 1798800005, 4.93, 3.0006, 1798800019.5, NULL, NULL);
INSERT INTO public.crossfix_assets VALUES ('pump', 'Pumpe Süd 7', 'pump', '{"next_service": "due"}');
INSERT INTO public.crossfix_assets VALUES ('O''Neil/7', 'Bed', 'bed', '{}');
INSERT INTO public.crossfix_assets VALUES ('spare', NULL, 'pump', '{}');
INSERT INTO public.crossfix_erased VALUES ('715dc8493c36579a5b116995100f635e3572fdf8703e708ef1a08d943b36774e', 1798800005);
INSERT INTO public.crossfix_events VALUES (1798800000000001, 'enter', 'pump', 'west', '
west
', 1798800000, 2.9962, 2.9994, '', true);
INSERT INTO public.crossfix_events VALUES (1798800000000002, 'enter', 'O''Neil/7', 'west', '
west
', 1798800000, 2.0041, 1.9901, '', true);
INSERT INTO public.crossfix_events VALUES (1798800000000004, 'enter', 'cart', 'east', '
east
', 1798800000, 5.9937, 1.9946, '', true);
INSERT INTO public.crossfix_events VALUES (1798800000000005, 'exit', 'pump', 'west', '
east
', 1798800005, 4.93, 3.0006, '', true);
INSERT INTO public.crossfix_events VALUES (1798800000000006, 'enter', 'pump', 'east', '
east
', 1798800005, 4.93, 3.0006, '', true);
INSERT INTO public.crossfix_events VALUES (1798800000000007, 'lost', 'O''Neil/7', NULL, '
west
', 1798800013.5, 2.0041, 1.9901, '', true);
INSERT INTO public.crossfix_events VALUES (1798800000000008, 'lost', 'cart', NULL, '
east
', 1798800013.5, 5.9937, 1.9946, '', true);
INSERT INTO public.crossfix_meta VALUES (4, 1798800000000008, 'room', 1, 5267985591323913299);
INSERT INTO public.crossfix_places VALUES ('zone', 'east', 2998000);
INSERT INTO public.crossfix_places VALUES ('zone', 'west', 2998000);
INSERT INTO public.crossfix_positions VALUES ('pump', 0, 1798800000, 2.9962, 2.9994, 1.2, 0.3548, 4, '
west
', '', true);
INSERT INTO public.crossfix_positions VALUES ('O''Neil/7', 0, 1798800000, 2.0041, 1.9901, 1.2, 0.3466, 4, '
west
', '', true);
INSERT INTO public.crossfix_positions VALUES ('cart', 0, 1798800000, 5.9937, 1.9946, 1.2, 0.3414, 4, '
east
', '', true);
INSERT INTO public.crossfix_positions VALUES ('pump', 5, 1798800005, 4.93, 3.0006, 1.2, 0.3775, 4, '
east
', '', true);
INSERT INTO public.crossfix_positions VALUES ('O''Neil/7', 3, 1798800003, 2.0041, 1.9901, 1.2, 0.2936, 4, '
west
', '', true);
INSERT INTO public.crossfix_positions VALUES ('cart', 3, 1798800003, 5.9937, 1.9946, 1.2, 0.2893, 4, '
east
', '', true);
INSERT INTO public.crossfix_positions VALUES ('pump', 10, 1798800010, 4.9852, 3.0006, 1.2, 0.2979, 4, '
east
', '', true);
INSERT INTO public.crossfix_positions VALUES ('pump', 15, 1798800015, 4.9939, 3.0006, 1.2, 0.2942, 4, '
east
', '', true);
INSERT INTO public.crossfix_positions VALUES ('pump', 19, 1798800019, 4.9973, 3.0006, 1.2, 0.2951, 4, '
east
', '', true);
INSERT INTO public.crossfix_present VALUES ('pump');
INSERT INTO public.crossfix_visits VALUES ('pump', 'east', 1798800005, 'Infinity', '');
INSERT INTO public.crossfix_visits VALUES ('pump', 'west', 1798800000, 1798800005, '');
INSERT INTO public.crossfix_visits VALUES ('O''Neil/7', 'west', 1798800000, 1798800003, '');
INSERT INTO public.crossfix_visits VALUES ('cart', 'east', 1798800000, 1798800003, '');
ALTER TABLE ONLY public.crossfix_alerts
    ADD CONSTRAINT crossfix_alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.crossfix_assets
    ADD CONSTRAINT crossfix_assets_pkey PRIMARY KEY (tag);
ALTER TABLE ONLY public.crossfix_erased
    ADD CONSTRAINT crossfix_erased_pkey PRIMARY KEY (tag_digest);
ALTER TABLE ONLY public.crossfix_events
    ADD CONSTRAINT crossfix_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.crossfix_meta
    ADD CONSTRAINT crossfix_meta_pkey PRIMARY KEY (schema_version);
ALTER TABLE ONLY public.crossfix_places
    ADD CONSTRAINT crossfix_places_pkey PRIMARY KEY (kind, name, slot);
ALTER TABLE ONLY public.crossfix_positions
    ADD CONSTRAINT crossfix_positions_pkey PRIMARY KEY (tag, time_s, sequence);
ALTER TABLE ONLY public.crossfix_present
    ADD CONSTRAINT crossfix_present_pkey PRIMARY KEY (tag);
ALTER TABLE ONLY public.crossfix_visits
    ADD CONSTRAINT crossfix_visits_pkey PRIMARY KEY (tag, zone, start_s);
ALTER TABLE ONLY public.crossfix_writers
    ADD CONSTRAINT crossfix_writers_pkey PRIMARY KEY (id);
CREATE INDEX crossfix_alerts_by_end ON public.crossfix_alerts USING btree (ended_s, id);
CREATE INDEX crossfix_alerts_by_tag ON public.crossfix_alerts USING btree (tag, id);
CREATE INDEX crossfix_alerts_by_time ON public.crossfix_alerts USING btree (time_s);
CREATE INDEX crossfix_events_by_time ON public.crossfix_events USING btree (time_s);
CREATE UNIQUE INDEX crossfix_events_once ON public.crossfix_events USING btree (tag, time_s, type, COALESCE(zone, ''::text));
CREATE INDEX crossfix_places_by_slot ON public.crossfix_places USING btree (slot);
CREATE INDEX crossfix_positions_by_time ON public.crossfix_positions USING btree (time_s);
CREATE INDEX crossfix_visits_by_end ON public.crossfix_visits USING btree (tag, end_s);
CREATE INDEX crossfix_visits_by_start ON public.crossfix_visits USING btree (start_s, tag, zone, end_s, floor);
