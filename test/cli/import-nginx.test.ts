import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { importNginx } from "../../cli/nginx/import.ts";

const root = mkdtempSync(join(tmpdir(), "ringway-import-"));
afterAll(() => rmSync(root, { recursive: true }));

function imported(config, options = {}, others = {}) {
  const folder = mkdtempSync(join(root, "conf-"));
  for (const [name, text] of Object.entries({ "nginx.conf": config, ...others })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text.replaceAll("FOLDER", folder));
  }
  return importNginx(join(folder, "nginx.conf"), options);
}

/** The hash is on line 2, the server on line 3 and the location on line 5. */
const site = ({
  hash = "hash $uri$arg_a consistent",
  server = "a.test",
  location = "",
  http = "",
}) => `upstream u {
  ${hash};
  server ${server}; }
  server { server_name Shop.test other.test;
  location / { ${location} proxy_pass http://u; } } ${http}`;

const REAL = `# upstream commented { hash $uri; }
events {}
http {
  include mime.types;
  include FOLDER/sites/*;
  include nothing/*.conf;
  log_format main '$remote_addr "a;b{" # not a comment'
                  "\\"}";
  init_by_lua_block { local s = "}" -- it's {
    t = {} }
  upstream other { least_conn; server b.test backup; }
  upstream Images {
    hash "\${host}:$Arg_size#" consistent; # the key
    include servers/*.conf;
    keepalive 32;
  }
}
stream { upstream images { server c.test:53; } }`;
const INCLUDED = {
  "servers/b.conf": "server '[::1]:8443' down; server img.test;",
  "servers/a.conf": "server 10.0.0.1:8443 weight=3 max_fails=2;\nserver unix:/run/img.sock;",
  "sites/shop":
    "server { location ~ \\.(png|jpg)$ { if ($a = 'b') { return 403; } proxy_pass https://images; } }",
};

test.each([
  ["as written", (text) => text],
  ["with a BOM and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
])("carries over servers, weights, down marks, the key and the scheme: %s", (_, save) => {
  const urls = new Map([["unix:/run/img.sock", "https://sock.test"]]);
  const { spec, notes } = imported(save(REAL), { upstream: "images", urls }, INCLUDED);
  expect(spec).toEqual({
    mode: "cache",
    placement: "nginx",
    key: ["{host}:{nginx-arg:size}#"],
    shards: [
      { id: "10.0.0.1-8443", url: "https://10.0.0.1:8443", label: "10.0.0.1:8443", weight: 3 },
      { id: "unix-run-img.sock", url: "https://sock.test", label: "unix:/run/img.sock", weight: 1 },
      { id: "1-8443", url: "https://[::1]:8443", label: "[::1]:8443", weight: 1, down: true },
      { id: "img.test", url: "https://img.test:80", label: "img.test", weight: 1 },
    ],
  });
  expect(notes).toContainEqual(expect.stringMatching(/a\.conf:1: .*IP address.*--url '10\.0\.0\.1:8443=/));
});

test.each([
  ["$request_uri", "{uri}"],
  ["$scheme$proxy_host$uri$is_args$args", "{nginx-scheme}u{nginx-uri}{nginx-is-args}{nginx-args}"],
  ["$server_name/$http_x_tenant/$cookie_s_id", "shop.test/{nginx-header:x-tenant}/{nginx-cookie:s_id}"],
  ["$remote_addr", "{ip}"],
])("hash %s", (key, template) => {
  expect(imported(site({ hash: `hash ${key}` })).spec).toMatchObject({
    placement: "nginx-modulo",
    key: [template],
  });
});

test("follows links, as in Debian's sites-enabled", () => {
  mkdirSync(join(root, "enabled"));
  writeFileSync(join(root, "available"), site({}));
  symlinkSync("../available", join(root, "enabled/site"));
  expect(imported("http { include ../enabled/*; }").spec.shards).toHaveLength(1);
  expect(imported(`http { include ${root}/enabled/*; }`).spec.shards).toHaveLength(1);
});

test("keeps a base path, and ignores rewrites that cannot reach the upstream", () => {
  const config = `upstream u { hash $uri; server a.test:81; } server { rewrite ^/old /new permanent;
    location /x/ { rewrite ^ /y break; } location /api/ { proxy_pass http://u/v1/api/; } }`;
  expect(imported(config).spec.shards[0].url).toBe("http://a.test:81/v1");
});

test.each([
  [site({ hash: "ip_hash" }), ':2: "ip_hash" cannot'],
  [site({ hash: "keepalive 4" }), ':1: upstream u has no "hash"'],
  [site({ hash: "hash $request_id" }), ":2: no key part gives the same bytes as $request_id"],
  [site({ hash: "hash $http_accept_encoding" }), ":2: no key part"],
  [site({ hash: 'hash "{$uri}"' }), ':2: no key part gives the same bytes as "{"'],
  [site({ hash: "hash $tenant", http: "map $host $tenant { default a; }" }), ":5: map decides what $tenant"],
  [site({ hash: "hash $http_x_a", http: "underscores_in_headers on;" }), ":5: underscores_in_headers"],
  [site({ http: "merge_slashes off;" }), ":5: merge_slashes"],
  [site({ location: "rewrite ^/a /b break;" }), ":5: rewrite decides what $uri"],
  [site({ location: "set $args a=1;" }), ":5: set decides what $arg_a"],
  [site({ location: "try_files $uri /index.php;" }), ":5: try_files"],
  [site({ location: "grpc_pass grpc://u;" }), ":5: grpc_pass"],
  [site({ location: "location /a/ { proxy_pass http://u/; }" }), ":5: proxy_pass replaces /a/ with /"],
  [site({ location: "location /a/ { proxy_pass https://u; }" }), ":5: proxy_pass has another scheme"],
  [site({ server: "a.test backup" }), ':3: the server parameter "backup"'],
  [site({ server: "a.test max_conns=10" }), ':3: the server parameter "max_conns=10"'],
  [site({ server: "a.test weight=1.5" }), ':3: the server parameter "weight=1.5"'],
  [site({ server: "a.test;\nserver a.test" }), ':4: placement "nginx" hashes the labels'],
  [site({ server: "unix:/a" }), ":3: a Worker cannot reach unix:/a"],
  [site({ http: "include gone.conf;" }), ":5: the included file"],
  [site({ http: "include nginx.conf;" }), "includes itself"],
  [site({ http: "upstream v {}" }), "several upstreams; choose one of these with --upstream: u, v"],
  [`stream { ${site({})} }`, ":1: this upstream is in a stream block"],
  ["upstream u {\n hash $uri; server a\n}", ':2: "server" does not end in ";"'],
  ["upstream u {\n hash $uri;", ':1: "upstream" has no closing'],
  ['a;\nb "c;', ":2: this quote is never closed"],
  ["", "has no upstream block"],
])("refuses by name and line (%#)", (config, message) => {
  expect(() => imported(config)).toThrow(message);
});
