// Starts Chromium or Firefox, as BROWSER says, so that it calls nobody but the members.
//
// Playwright is held at a version that can drive Debian's Firefox ESR. Later ones send it commands that it lacks.

const { chromium, firefox } = require("playwright-core");

// The name by which the tests play another site.
const OTHER_SITE = "other.test";

function launch() {
  if (process.env.BROWSER === "firefox") {
    // Whatever is not local goes to a proxy that is not there.
    const firefoxUserPrefs = {
      "network.dns.localDomains": OTHER_SITE,
      "network.proxy.type": 1,
      "network.proxy.socks": "127.0.0.1",
      "network.proxy.socks_port": 9,
      "network.proxy.socks5_remote_dns": true,
      "network.proxy.failover_direct": false,
      "network.proxy.allow_bypass": false,
      "network.proxy.no_proxies_on": OTHER_SITE,
    };
    return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX, firefoxUserPrefs });
  }
  const quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  const args = [...quiet, `--host-resolver-rules=MAP ${OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`];
  return chromium.launch({ executablePath: process.env.CHROMIUM, args });
}

module.exports = { OTHER_SITE, launch };
