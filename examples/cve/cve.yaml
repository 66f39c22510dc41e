# Cleans CVE records with four shipped tools, and one that the plan carries.
version: 1
name: cve
steps:
  - {id: records, op: extract, source: records.json, options: {records: vulnerabilities}}
  - {id: flat, op: tool, tool: flatten, inputs: [records]}
  - {id: latest, op: tool, tool: deduplicate, inputs: [flat], args: {by: [cve_id], latest: cve_modified}}
  - {id: dated, op: tool, tool: parse_date, inputs: [latest], columns: {text: cve_published}, on_error: set_aside}
  - {id: tidy, op: tool, tool: clean_text, inputs: [dated], columns: {text: cve_summary}}
  - {id: masked, op: tool, tool: mask_personal_data, inputs: [tidy], columns: {text: cve_summary}}
  - {id: scored, op: tool, tool: attack_vector, inputs: [masked], columns: {vector: metrics_vector}, into: attack_vector}
  - {id: sane, op: check, inputs: [scored], unique: [cve_id]}
  - {id: save, op: load, inputs: [sane], destination: cves.parquet}
tools:
  attack_vector: |
    def attack_vector(vector: str) -> str:
        """From where a vulnerability can be exploited, according to its CVSS vector."""
        metrics = dict(part.split(":") for part in vector.split("/"))
        return {"N": "network", "A": "adjacent", "L": "local", "P": "physical"}[metrics["AV"]]
