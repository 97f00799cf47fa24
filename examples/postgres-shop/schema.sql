create table schema_migrations (version text primary key);
insert into schema_migrations values ('1');

create table plans (id integer primary key, name text not null);
insert into plans values (1, 'free'), (2, 'paid');

create table tenants (
  id bigserial primary key,
  plan_id integer not null references plans default 1,
  name text not null
);

create table orders (
  id bigint generated always as identity primary key,
  tenant_id bigint not null references tenants on delete cascade,
  item text not null,
  quantity integer not null default 1,
  created_at timestamptz not null default now()
);
create index on orders (tenant_id);
