// stripe-stateful-mock on a free port, which is written to the file named by the first argument.
// Its own command would listen on every interface.
const { writeFileSync } = require("node:fs");
const { createExpressApp } = require("stripe-stateful-mock");

const server = createExpressApp().listen(0, "127.0.0.1", () => {
  writeFileSync(process.argv[2], `${server.address().port}`);
});
