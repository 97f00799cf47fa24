const KIB = 1024;
const MIB = 1024 * KIB;

export const SHARDS_MAX = 10_000;
export const RENDEZVOUS_SHARDS_MAX = 1_000;
export const RINGS_MAX = 100;
export const REPLICAS_MAX = 5;
export const PINS_MAX = 100_000;
export const SLOT_BITS_MIN = 12;
export const SLOT_BITS_MAX = 20;
export const LOCATE_KEYS_MAX = 10_000;
export const KEY_BYTES_MAX = 16 * KIB;
export const ADMIN_BODY_BYTES_MAX = 4 * MIB;
export const SNAPSHOT_BYTES_MAX = 16 * MIB;
