// Package budget divides each server's total_conns among a fleet's members.
//
// A member has a seat at each server. Its share there counts its control connection,
// so a share is zero or at least two. The member writes one [Ask], with what each seat
// wants and holds, and follows one [Grant]. One member, the leader, reads the asks and
// writes the grants. Any member whose ask goes unanswered takes that part over.
//
// Three rules keep the sum within the total:
//
//  1. A seat is charged for all that it may hold until its member has said that it holds
//     less, and the leader grants only what nobody is charged for.
//  2. Each write of the leader's is conditional on its last, so there is one at a time.
//  3. A member dials only while it has its etcd lease, or its claim: a named lock on its
//     control connection. When both have gone, the seat is charged for those of the
//     server's connections that might be its own, until there are none.
package budget
