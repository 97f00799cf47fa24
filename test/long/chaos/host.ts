// Both Workers, in a process that is there to be killed.
import { startStack } from "../../support/stack.ts";

const { adminUrl, routerUrl, stop } = await startStack({ stateDir: process.argv[2] });
process.on("disconnect", stop);
process.send!({ adminUrl, routerUrl });
