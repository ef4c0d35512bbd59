// The least of JavaScript hosts. It evaluates each line of its input, and prints the result as JSON.
import { createInterface } from 'node:readline'
import { Link } from '../../src/antline/door/link.mjs'
import { Session } from '../../src/antline/door/session.mjs'

const heard = { wakes: 0, notices: [], warnings: [], tools: [] }
const link = new Link('script', {
  command: JSON.parse(process.argv[2]),
  onHello: ({ tools }) => (heard.tools = tools.map(({ name }) => name)),
  onWarning: (text) => heard.warnings.push(text),
})
const callbacks = { onWake: () => heard.wakes++, onNotice: (text) => heard.notices.push(text) }
const scope = { heard, link, Session, callbacks, kept: {} }
const AsyncFunction = (async () => {}).constructor

for await (const line of createInterface({ input: process.stdin })) {
  const evaluate = new AsyncFunction(...Object.keys(scope), 'session', `return (${line})`)
  const outcome = await evaluate(...Object.values(scope), link.sessions.get('desk')).then(
    (value) => ({ value }),
    ({ message }) => ({ error: message }),
  )
  console.log(JSON.stringify(outcome))
}
link.close()
