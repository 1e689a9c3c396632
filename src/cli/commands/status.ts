import { UserError } from "../../os/user-error.ts";

export function run(): number {
  throw new UserError({ cause: "`decree status` is not built yet" });
}
