//! The rules for `certificates`.

use crate::check;

#[test]
fn a_mistake_is_named_with_its_key() {
    let named = "secret: tls, service: hook";
    for (entries, saying) in [
        ("{secret: tls}".to_owned(), "needs the key `service`"),
        ("{secret: TLS, service: hook}".into(), "certificates[0].secret: is not the name of a Secret"),
        ("{secret: tls, service: hook.ops.svc}".into(), "certificates[0].service: is not the bare name"),
        (format!("{{{named}}}, {{secret: tls, service: b}}"), "certificates[1].secret: an earlier certificate"),
        (format!("{{{named}}}, {{secret: b, service: hook}}"), "certificates[1].service: an earlier certificate"),
        (format!("{{{named}, inject: [{{resource: configmaps, names: [a]}}]}}"), "inject[0].resource: must be one of"),
        (format!("{{{named}, restart: [{{resource: deployments.apps}}]}}"), "needs the key `names`"),
        (format!("{{{named}, restart: [{{resource: deployments.apps, names: ['*']}}]}}"), "is not an exact name"),
        (format!("{{{named}, keys: {{ca: tls.crt}}}}"), "keys: must differ"),
        (format!("{{{named}, keys: {{key: a/b}}}}"), "keys.key: `a/b` is not a key"),
        (format!("{{{named}, validDays: 0}}"), "validDays: must be from 1 to 36500"),
    ] {
        check(format!("certificates: [{entries}]")).exits(2, saying);
    }
    let default = "defaults: [{object: {apiVersion: v1, kind: Secret, metadata: {name: tls}}}]";
    check(format!("{default}\ncertificates: [{{{named}}}]")).exits(2, "also among the defaults");
    check(format!("certificates: [{{{named}}}]")).exits(0, "1 certificate");
}
