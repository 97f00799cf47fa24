export { type NodeHandler, requestListener, type UpgradeListener, upgradeListener } from "./listeners.ts";
export { NODE_PEERS } from "./send.ts";
