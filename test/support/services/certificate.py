"""A certificate for a store on loopback."""

import subprocess

from cluster import AS_SERVER

from .base import HOST


def create_certificate(folder, names=f"IP:{HOST},DNS:{HOST}"):
    """Returns the files of a self-signed certificate and of its key.

    It has no common name, which etcd's gateway refuses when authentication is on. The address is
    also given as a name, because libpq 14 looks at names only.
    """
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    subprocess.run([
        "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
        "-nodes", "-days", "2", "-subj", "/O=pg_snowflake",
        "-addext", f"subjectAltName={names}", "-keyout", key, "-out", certificate,
    ], check=True, capture_output=True, cwd=folder, **AS_SERVER)
    return certificate, key


def tls_parameters(certificate, key):
    """The end of a URL in which one certificate is the authority, the server's and the client's."""
    return f"?cacert={certificate}&cert={certificate}&key={key}"
