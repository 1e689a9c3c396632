import { UserError } from "../../os/user-error.ts";

export function run(): number {
  throw new UserError({ cause: "`decree new` is not built yet" });
}
