"""The part of crash/test_corpus.py that needs Go or a JVM."""

import pytest

from harness import output_of
from harness.corpus import CORPUS, Bug, assert_grouped, build_later_release, write_later_release

pytestmark = pytest.mark.full

JDK = "/usr/lib/jvm/default-java"
NULL = "null-dereference"

THUMBNAILS = [
    Bug("resize {}", NULL, "resize"),
    Bug("crop {}", NULL, "crop"),
    Bug("rotate {}", "abort", "rotate"),
    Bug("profile {}", NULL, "main.profile"),
    Bug("quota {}", NULL, "main.quota"),
    Bug("usage {}", NULL, "main.usage"),
    Bug("photo {}", "panic", "main.photo"),
    Bug("average {}", "divide-by-zero", "main.average"),
    Bug("caption {}", "panic", "main.caption"),
    Bug("tag {}", "panic", "main.tag"),
    Bug("convert {}", "panic", "main.convert"),
    Bug("finish {}", "panic", "main.finish"),
    Bug("arrange {}", "panic", "main.isOlder"),
]
CODEC = [
    Bug("compress {}", NULL, "pending_bytes"),
    Bug("decompress {}", NULL, "pending_bytes"),
    Bug("reset {}", NULL, "Java_Codec_reset"),
    Bug("ratio {}", "divide-by-zero", "Java_Codec_ratio"),
    Bug("setLevel {}", "assertion", "Java_Codec_setLevel"),
    Bug("setDictionary {}", NULL, "Java_Codec_setDictionary"),
]


def test_go(inquest, tmp_path):
    def build(name, source, *flags):
        output_of(["go", "build", *flags, "-o", tmp_path / name, source], timeout=240,
                  env={"HOME": str(tmp_path), "GOPROXY": "off"})
        return [tmp_path / name]

    # The hash in the names of cgo's wrappers is that of the source.
    later = build("later", write_later_release("thumbnails.go", tmp_path), "-gcflags=-N -l")
    assert_grouped(inquest, THUMBNAILS, build("first", CORPUS / "thumbnails.go"), later,
                   env={"GOTRACEBACK": "crash"})


def test_jni(inquest, compiler, tmp_path):
    output_of([f"{JDK}/bin/javac", "-d", tmp_path, CORPUS / "Codec.java"], timeout=120)
    java = [f"{JDK}/bin/java", "-XX:-UsePerfData", "-Xmx32m"]
    later = build_later_release("codec.c", tmp_path, "gcc", "-g", "-shared", "-fPIC")
    assert_grouped(inquest, CODEC, [*java, "Codec", compiler.build_library("corpus/codec.c")],
                   [*java, "-Xint", "Codec", later], cwd=tmp_path)
