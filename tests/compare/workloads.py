"""Stock programs at work. Each function gives the command to sample, then any that keep it busy."""

import random
import shutil
import subprocess
from pathlib import Path

PYTHON = """
import ast, collections, decimal, difflib, inspect, json, pickle, re, threading, zlib
source = inspect.getsource(difflib)
def squeeze():
    while True:
        zlib.decompress(zlib.compress(source.encode(), 9))
threading.Thread(target=squeeze, daemon=True).start()
while True:
    compile(ast.parse(source), "difflib", "exec")
    words = collections.Counter(re.findall(r"\\w+", source))
    pickle.loads(pickle.dumps(json.loads(json.dumps(sorted(words.items())))))
    sum(decimal.Decimal(n).sqrt() for n in range(300))
    difflib.SequenceMatcher(None, source[:1500], source[700:2200]).ratio()
"""

PERL = """
use Data::Dumper; use Storable 'dclone';
open my $file, '<', $ARGV[0]; read $file, my $text, 100000;
while (1) {
    my %count; $count{lc $1}++ while $text =~ /(\\w+)/g;
    my @sorted = sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count;
    eval Dumper(dclone [map { {word => $_, share => sprintf '%.3f', $count{$_} / 7} } @sorted]);
}
"""

SQL = """
create table t(id integer primary key, name text, amount real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 60000)
insert into t select i, hex(i * 2654435761 % 100003), i % 977 / 7.0 from n;
create index by_name on t(name);
select count(*), sum(a.amount) from t a join t b on a.name = b.name where a.name like '%3%';
select json_group_array(total) from (select sum(amount) total from t group by id % 100 order by 1);
drop table t;
"""

CXX = """
#include <map>
#include <regex>
int count(const std::string &text, std::map<std::string, std::regex> &rules)
{
    return std::regex_search(text, rules.emplace(text, std::regex(text)).first->second);
}
"""

JAVASCRIPT = """
const words = require('fs').readFileSync(process.argv[1], 'latin1').slice(0, 1e5).split(/\\s+/);
for (;;) {
    const rows = words.map((word, at) => ({word, at})).sort((a, b) => a.word < b.word ? -1 : 1);
    require('zlib').gzipSync(JSON.stringify(JSON.parse(JSON.stringify(rows))));
}
"""


def prose(directory):
    """Some megabytes that compress as text does."""
    path = directory / "prose"
    if not path.exists():
        words = Path("/usr/share/common-licenses/GPL-3").read_text().split()
        path.write_text(" ".join(random.Random(0).choices(words, k=2_000_000)))
    return path


def python3(directory):
    return [["/usr/bin/python3", "-c", PYTHON]]


def python3_dbg(directory):
    return [["/usr/bin/python3-dbg", "-c", PYTHON]]


def perl(directory):
    return [["/usr/bin/perl", "-e", PERL, prose(directory)]]


def openssl(directory):
    return [["/usr/bin/openssl", "speed", "-seconds", "1", "-bytes", "4096",
             "sha256", "sha512", "rsa2048", "ecdsap256", "ed25519"]]


def openssl_gcm(directory):
    return [["/usr/bin/openssl", "speed", "-seconds", "1", "-evp", "aes-256-gcm"]]


def xz(directory):
    return [["/usr/bin/xz", "--threads=2", "--block-size=2MiB", "--stdout", prose(directory)]]


def sqlite3(directory):
    (directory / "work.sql").write_text(SQL * 100)
    return [["/usr/bin/sqlite3", ":memory:", ".read work.sql"]]


def redis(directory):
    """One binary is the server and its tools, according to its name."""
    shutil.copy("/usr/bin/redis-check-rdb", directory / "redis-server")
    load = "/usr/bin/redis-benchmark -s redis.socket -l -n 5000 -P 32 -r 10000 -c 4"
    return [[directory / "redis-server", "--port", "0", "--unixsocket", "redis.socket",
             "--save", ""],
            ["sh", "-c", f"until [ -S redis.socket ]; do sleep 0.05; done; exec {load}"]]


def cc1plus(directory):
    subprocess.run(["g++", "-E", "-xc++", "-", "-o", directory / "rules.ii"], input=CXX, text=True,
                   check=True)
    compiler = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    return [[compiler, "-quiet", "-fpreprocessed", "-O2", "rules.ii", "-o", "rules.s"]]


def node(directory):
    return [["node", "-e", JAVASCRIPT, prose(directory)]]


WORKLOADS = {workload.__name__.replace("_", "-"): workload for workload in (
    python3, python3_dbg, perl, openssl, openssl_gcm, xz, sqlite3, redis, cc1plus, node)}
