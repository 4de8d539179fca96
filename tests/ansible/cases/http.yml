- hosts: node1
  gather_facts: false
  ignore_errors: true
  vars:
    web: http://127.0.0.1:8000
    sha256: 2c8b08da5ce60398e1f19af0e5dccc744df274b826abe585eaba68c525434806
    case:
      # src is Ansible's temporary file, and elapsed is a time.
      ignore: [src, elapsed]
      mask: ['\.\d+\.\d{4}-\d\d-\d\d@[\d:]+~']
      passes: [check, first, second]
      prepare: |
        cd /case
        for name in kept forced wrong newer; do echo old > $name; done
        touch -d 2001-01-01 kept forced wrong
        mkdir folder
        chown -R lab: .
        echo local > /srv/local
        cat > /srv/server.py <<'END'
        import email.utils, gzip, hashlib, http.server, json
        ONE = b"one\n"
        DIGEST = hashlib.sha256(ONE).hexdigest()
        STAMP = "Wed, 01 Jan 2020 00:00:00 GMT"
        PAGES = {
            "/one": (200, {"Last-Modified": STAMP}, ONE),
            "/": (200, {}, b"index"),
            "/sums": (200, {}, f"{'0' * 64}  other\n{DIGEST} *./one\n".encode()),
            "/sum": (200, {}, DIGEST.encode()),
            "/named": (200, {"Content-Disposition": 'attachment; filename="../given.txt"'}, ONE),
            "/moved": (302, {"Location": "/one"}, b""),
            "/see": (303, {"Location": "/echo", "Set-Cookie": "a=b"}, b""),
            "/again": (307, {"Location": "/echo"}, b""),
            "/zipped": (200, {"Content-Encoding": "gzip"}, gzip.compress(ONE, 0, mtime=0)),
            "/latin": (200, {"Content-Type": "text/plain; charset=latin-1"}, b"\xe9"),
            "/problem": (500, {"Content-Type": "application/problem+json"}, b'{"why": 1}'),
            "/private": (401, {"WWW-Authenticate": 'Basic realm="x"'}, b"who?"),
        }
        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                path, asked = self.path.split("?")[0], self.headers
                status, headers, body = PAGES.get(path, (404, {}, b"nothing"))
                sent = self.rfile.read(int(asked.get("Content-Length", 0))).decode()
                if path == "/echo" or path == "/private" and asked["Authorization"] == "Basic YW5uOnNlc2FtZQ==":
                    seen = [asked[name] for name in ("Content-Type", "X-Mine", "Cookie", "Cache-Control")]
                    body = json.dumps([self.command, sent, "Authorization" in asked, *seen]).encode()
                    status, headers = 200, {"Content-Type": "application/json"}
                since = asked["If-Modified-Since"]
                if path == "/one" and since and email.utils.parsedate(since) >= email.utils.parsedate(STAMP):
                    status, body = 304, b""
                self.send_response_only(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if self.command != "HEAD" else b"")
            do_GET = do_HEAD = do_POST = do_PUT = answer
        server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
        if not __import__("os").fork():
            server.serve_forever()
        END
        python3 /srv/server.py >/dev/null 2>&1
  tasks:
    - {name: Download, get_url: {url: "{{ web }}/one", dest: /case/one, mode: "0640"}, register: r}
    - {name: Not modified, get_url: {url: "{{ web }}/one", dest: /case/newer}, register: r}
    - {name: Older than the server's, get_url: {url: "{{ web }}/one", dest: /case/kept}, register: r}
    - {name: Forced with a backup, get_url: {url: "{{ web }}/one", dest: /case/forced, force: true, backup: true}, register: r}
    - {name: Checksum, get_url: {url: "{{ web }}/one", dest: /case/wrong, checksum: "sha256:{{ sha256 | upper }}"}, register: r}
    - {name: Checksum from a list, get_url: {url: "{{ web }}/one", dest: /case/listed, checksum: "sha256:{{ web }}/sums"}, register: r}
    - {name: Checksum alone in a file, get_url: {url: "{{ web }}/one", dest: /case/alone, checksum: "sha256:{{ web }}/sum"}}
    - {name: Checksum not listed, get_url: {url: "{{ web }}/named", dest: /case/never, checksum: "sha256:{{ web }}/sums"}}
    - {name: Checksum differs, get_url: {url: "{{ web }}/sum", dest: /case/never, checksum: "sha256:{{ sha256 }}"}, register: r}
    - {name: Checksum without an algorithm, get_url: {url: "{{ web }}/one", dest: /case/never, checksum: abc}}
    - {name: Into a folder after a redirect, get_url: {url: "{{ web }}/moved", dest: /case/folder}}
    - {name: The server names the file, get_url: {url: "{{ web }}/named", dest: /case/folder/}, register: r}
    - {name: Nothing names the file, get_url: {url: "{{ web }}/?a=b", dest: /case/folder}}
    - {name: Missing folder, get_url: {url: "{{ web }}/one", dest: /case/missing/one}}
    - {name: Missing page, get_url: {url: "{{ web }}/missing", dest: /case/never}, register: r}
    - {name: No server, get_url: {url: "http://127.0.0.1:8001/", dest: /case/never}, register: r}
    - {name: Compressed on the way, get_url: {url: "{{ web }}/zipped", dest: /case/unzipped}}
    - {name: A local file, get_url: {url: "file:///srv/local", dest: /case/local, owner: lab, group: root}, become: true, register: r}
    - name: Login and headers
      get_url: {url: "{{ web }}/private", dest: /case/private, url_username: ann, url_password: sesame, headers: {X-Mine: 5}}
    - {name: Login in the URL, get_url: {url: "http://ann:sesame@127.0.0.1:8000/private", dest: /case/in-url, force: true}}

    - {name: Get, uri: {url: "{{ web }}/one"}, register: r}
    - {name: Content in its charset, uri: {url: "{{ web }}/latin", return_content: true}, register: r}
    - {name: Head, uri: {url: "{{ web }}/one", method: head, return_content: true}, register: r}
    - {name: JSON body, uri: {url: "{{ web }}/echo", method: POST, body: {b: 1, a: [é]}, body_format: json}, register: r}
    - name: JSON as text with a type of its own
      uri: {url: "{{ web }}/echo", method: PUT, body: "[1,2]", body_format: json, headers: {content-type: x/y}}
      register: r
    - name: Form
      uri: {url: "{{ web }}/echo", method: POST, body: {a: b c, d: [1, 2], e: null}, body_format: form-urlencoded}
      register: r
    - {name: Raw body, uri: {url: "{{ web }}/echo", method: POST, body: text, force: true}, register: r}
    - {name: Unexpected status, uri: {url: "{{ web }}/problem", return_content: true}, register: r}
    - {name: Expected status, uri: {url: "{{ web }}/missing", status_code: "200,404"}, register: r}
    - {name: Nobody answers, uri: {url: "http://127.0.0.1:8001/", return_content: true}, register: r}
    - {name: Redirect with a cookie, uri: {url: "{{ web }}/see"}, register: r}
    - {name: A POST is not redirected, uri: {url: "{{ web }}/see", method: POST, body: x, status_code: 303}, register: r}
    - {name: A POST becomes a GET, uri: {url: "{{ web }}/see", method: POST, body: x, follow_redirects: all}, register: r}
    - {name: A POST stays one, uri: {url: "{{ web }}/again", method: POST, body: x, follow_redirects: all}, register: r}
    - {name: No login, uri: {url: "{{ web }}/private"}, register: r}
    - {name: Login only when asked, uri: {url: "{{ web }}/echo", user: ann, password: sesame}, register: r}
    - {name: Login at once, uri: {url: "{{ web }}/echo", user: ann, password: sesame, force_basic_auth: true}, register: r}
    - {name: Save, uri: {url: "{{ web }}/one", dest: /case/saved, mode: "0600", status_code: [200, 304]}, register: r}
    - {name: Save into a folder, uri: {url: "{{ web }}/echo", dest: /case/folder}, register: r}
    - {name: A failure is not saved, uri: {url: "{{ web }}/missing", dest: /case/never}, register: r}
    - {name: Creates, uri: {url: "{{ web }}/missing", creates: /srv/local}, register: r}
    - {name: Removes, uri: {url: "{{ web }}/missing", removes: /case/never}, register: r}
